import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;

/** Usage: Service STARTUP_CPU_SECONDS. /heap gives the most heap in MiB, and /hold?mebibytes=N fills it. */
public class Service {
    private static final int CHUNKS_PER_MEBIBYTE = 16;
    private static final List<byte[]> held = new ArrayList<>();

    public static void main(String[] arguments) throws IOException {
        spendCpu(Double.parseDouble(arguments[0]));
        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/heap", exchange -> answer(exchange, Runtime.getRuntime().maxMemory() >> 20));
        server.createContext("/hold", exchange -> answer(exchange, hold(exchange.getRequestURI().getQuery())));
        server.start();
    }

    /** Counts the JVM's own start too, so that the total is the same on a slow machine. */
    private static void spendCpu(double seconds) {
        var system = ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);
        while (system.getProcessCpuTime() < seconds * 1e9) {
            Thread.onSpinWait();
        }
    }

    private static long hold(String query) {
        int mebibytes = Integer.parseInt(query.split("=")[1]);
        while (held.size() < mebibytes * CHUNKS_PER_MEBIBYTE) {
            held.add(new byte[(1 << 20) / CHUNKS_PER_MEBIBYTE]);
        }
        return held.size() / CHUNKS_PER_MEBIBYTE;
    }

    private static void answer(HttpExchange exchange, long figure) throws IOException {
        byte[] body = Long.toString(figure).getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }
}
